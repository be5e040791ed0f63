"""`python -m tensor_clinic diagnose script.py [args]`."""

import argparse
import os
import runpy
import sys
import traceback

from tensor_clinic.diagnosis.diagnose import judge
from tensor_clinic.diagnosis.observer import Observer


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tensor_clinic")
    about = "run a script once, and report its slow lines on standard error"
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "diagnose", help=about, description=about
    )
    command.add_argument("script")
    command.add_argument("args", nargs=argparse.REMAINDER, help="passed to the script")
    script = parser.parse_args(sys.argv[1:3]).script
    if not os.path.isfile(script):
        parser.error(f"there is no file {script}")
    sys.argv, sys.path[0] = sys.argv[2:], os.path.dirname(os.path.abspath(script))
    observer = Observer(script)
    try:
        with observer.watching():
            runpy.run_path(script, run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != script:  # as Python itself would show it
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    finally:
        sys.stdout.flush()
        print("\n" + judge(observer.record()).report(), file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
