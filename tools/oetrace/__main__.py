import sys

from oetrace.cli.main import main

sys.exit(main())
