import sys

from spinn_keras.cli.main import main

sys.exit(main())
