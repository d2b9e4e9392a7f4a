"""A loop of generating, training and evaluating, held together by the master alone.

The game is to guess a hidden number. Players guess around the best model, and the trainer moves it
toward the guesses that did best. The games are one dataset that grows, with a pass for each round.

usage: self_play.py
"""

from __future__ import annotations

import multiprocessing
import random
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import riomaster
from local_master import local_master

HIDDEN = 7.0
ROUNDS = 5


def watch(client: riomaster.Client) -> Iterator[dict[str, Any]]:
    """The job as it is, and again after each change."""
    job = client.get_job()
    while True:
        yield job
        job = client.get_job(version=job["version"], wait_ms=10000)


def best_guess(job: dict[str, Any]) -> float:
    return float(Path(job["best_model"]["name"]).read_text()) if "best_model" in job else 0.0


def play(url: str, root: Path) -> None:
    with riomaster.Client(url) as client:
        for number in range(ROUNDS):
            job = next(job for job in watch(client) if job["phase"] == "self_playing")
            with riomaster.Writer(root / f"games-{number}.rio", chunk_records=10) as writer:
                for _ in range(500):
                    guess = random.gauss(best_guess(job), 2)
                    writer.write(f"{abs(guess - HIDDEN)} {guess}".encode())
            if number == 0:
                client.set_dataset("games", "games-*.rio")
            client.set_phase("training")


def train(url: str, root: Path) -> None:
    with riomaster.Client(url, model="guesser") as client:
        for number in range(ROUNDS):
            client.set_phase("self_playing")
            next(job for job in watch(client) if job["phase"] == "training")
            games = sorted(
                tuple(map(float, game.split()))
                for game in client.records(dataset="games", epoch=number)
            )
            model = statistics.mean(guess for _, guess in games[:50])

            client.set_phase("evaluating")
            if client.request_save_model(block_ms=10000):
                path = root / f"model-{number}.txt"
                path.write_text(str(model))
                best = client.report_model(path, abs(model - HIDDEN), lower_is_better=True)
                note = " (the best so far)" if best else ""
                print(f"round {number}, {len(games)} games: {model:.2f}{note}")
        print(f"best model: {best_guess(client.get_job()):.2f}")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as root,
        local_master("--data_root", root, "--shuffle", "--grow") as url,
    ):
        player = multiprocessing.Process(target=play, args=(url, Path(root)), daemon=True)
        player.start()
        train(url, Path(root))
        player.join()


if __name__ == "__main__":
    main()
