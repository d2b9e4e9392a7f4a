import subprocess


def self_signed(name, valid_for="IP:127.0.0.1", subject="/O=test"):
    """Writes NAME.crt and NAME.key, and returns their names."""
    files = f"{name}.crt", f"{name}.key"
    request = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
    ]
    names = ["-subj", subject, "-addext", f"subjectAltName={valid_for}"]
    subprocess.run(
        [*request, *names, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True
    )
    return files
