import sys

from unetspec.cli import main

sys.exit(main())
