"""Sources of numbered records, and a model of what a mix must give."""

import collections

from harness import generate

APART = 1000000  # Each source's numbers start at another multiple of this.


def make_sources(**sizes):
    """A folder for each source. Gives them as `files` takes them."""
    for place, (name, records) in enumerate(sizes.items()):
        generate(f"{name}/0.rio", records, first=place * APART)
    return {name: f"{name}/*.rio" for name in sizes}


def with_datasets(master, files):
    for name, glob in files.items():
        master.call("SetDataset", name=name, globs=[glob])
    return master


class Passes:
    """Keeps every record that each pass of each source has given."""

    def __init__(self, **sizes):
        self.sizes = sizes
        self.seen = {name: collections.defaultdict(set) for name in sizes}

    def add(self, records, infos):
        for record, info in zip(records, infos, strict=True):
            place, index = divmod(int(record), APART)
            assert (info.source, info.index) == (list(self.sizes)[place], index)
            assert index not in self.seen[info.source][info.epoch]
            self.seen[info.source][info.epoch].add(index)

    def progress(self, names):
        drawn = {name: sum(map(len, self.seen[name].values())) for name in names}
        return {
            name: {"epoch": records // self.sizes[name], "records": records}
            for name, records in drawn.items()
        }

    def check_none_left_out(self, name):
        """For a source that has made up for what its lanes were behind."""
        epoch = self.progress([name])[name]["epoch"]
        assert [len(self.seen[name][earlier]) for earlier in range(epoch)] == [
            self.sizes[name]
        ] * epoch
