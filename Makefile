# Thin wrappers. On Debian 12 each installs the system packages that it lacks.
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
# Tests spend much of their time waiting.
TEST_JOBS ?= $(shell echo $$((3 * $(JOBS))))
export PYTHONPATH := $(CURDIR)/build/python

# $(call build,OPTIONS)
build = cmake -B build $(if $(wildcard build/CMakeCache.txt),,-G Ninja) $(1) >/dev/null && cmake --build build -j $(JOBS)
WITH_PYTHON = -DRIOMASTER_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON)

.PHONY: all python demo test wheel deb bench lint fuzz

all:
	@scripts/packages build
	$(call build)

python:
	@scripts/packages build python
	$(call build,$(WITH_PYTHON))

demo: all
	@scripts/demo

test:
	@scripts/packages build python test
	$(call build,-DRIOMASTER_TESTS=ON $(WITH_PYTHON))
	ctest --test-dir build -j $(JOBS) --output-on-failure
	$(PYTHON) -m pytest -q -n $(TEST_JOBS)

wheel:
	@scripts/packages build pip
	scripts/wheel $(PYTHON)

deb: all
	@scripts/packages deb
	cpack --config build/CPackConfig.cmake -B build/deb && mkdir -p dist && mv build/deb/*.deb dist

bench:
	@scripts/packages build python bench
	$(call build,-DRIOMASTER_BENCH=ON $(WITH_PYTHON))
	$(PYTHON) bench/run.py $(SUITES)

lint:
	@scripts/packages build python test bench lint
	scripts/lint

fuzz:
	@scripts/packages build test fuzz
	scripts/fuzz
