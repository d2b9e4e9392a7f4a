"""How `pictures` finds and numbers classes."""

import tarfile
from pathlib import Path

import pytest
from harness import refusal, run
from shards import put

PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)


def make(names):
    for name in names.split():
        put(f"pets/{name}.png", PNG)


def classes(folder, *flags):
    """The number of each class's name."""
    run("riomaster", "pictures", folder, shards := folder.replace("/", "-") + "-shards", *flags)
    fields = {}
    for shard in Path(shards).glob("*.tar"):
        with tarfile.open(shard) as archive:
            fields |= {each.name: archive.extractfile(each).read() for each in archive}
    return {
        name.decode(): int(fields[key.replace("class.txt", "cls")])
        for key, name in fields.items()
        if key.endswith("class.txt")
    }


def test_a_split_has_the_numbers_of_the_training_folder_beside_it():
    make("train/ant/0 train/bee/0 train/cat/0 val/ant/0 val/cat/0 test/dog/0")
    assert classes("pets/val") == {"ant": 0, "cat": 2}
    assert classes("pets/train") == {"ant": 0, "bee": 1, "cat": 2}
    assert "dog" in refusal("riomaster", "pictures", "pets/test", "shards")


def test_splits_with_a_prefix_in_folders_of_their_own_name():
    make("seg_train/seg_train/ant/0 seg_train/seg_train/bee/0 seg_test/seg_test/bee/0")
    assert classes("pets/seg_test/seg_test") == {"bee": 1}


def test_pictures_in_a_folder_below_the_class():
    make("cat/images/0 dog/images/0")
    assert classes("pets") == {"cat": 0, "dog": 1}


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("cat/0 dog/0 preview", "preview.png"),
        ("train/cat/0 val/cat/0", "Pack each split by itself"),
        ("train/0 val/0", "Pack each split by itself"),
    ],
)
def test_unclear_classes_are_refused(names, cause):
    make(names)
    assert cause in refusal("riomaster", "pictures", "pets", "shards")
    assert not list(Path().glob("shards/*"))
