"""Run the console on sample work, until Ctrl-C. Nothing is kept."""

import argparse
import signal

from infra.exiting import clean_exit
from infra.showcase import site, work
from tasktrail import connect_blocking


def main() -> None:
    parser = argparse.ArgumentParser("python -m infra.showcase", description=__doc__)
    parser.add_argument("--http", default="0", metavar="[HOST:]PORT", help="default: a free port")
    http = parser.parse_args().http
    with site.running(http=http) as shop:
        with connect_blocking(shop.nats_url) as client:
            work.fill(client)
        print(f"Open {shop.link}\nFor the command line, add --nats {shop.nats_url}", flush=True)
        signal.pause()


if __name__ == "__main__":
    with clean_exit():
        main()
