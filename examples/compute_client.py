"""Have compute_service.py factor some numbers. It may be started before or after this."""

import argparse

from mpiaio import MPI

SERVICE = "factors"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", type=int, nargs="*", default=[2024])
    parser.add_argument("--stop", action="store_true", help="then ask the service to end")
    options = parser.parse_args()

    info = {"timeout": 30}
    service = MPI.COMM_SELF.Connect(MPI.Lookup_name(SERVICE, info), info)
    for number in options.numbers:
        factors = service.sendrecv(number, dest=0, source=0)
        print(number, "=", " * ".join(map(str, factors or [number])))
    service.send("stop" if options.stop else "bye", dest=0)
    service.Disconnect()


if __name__ == "__main__":
    main()
