import sys

from svmqp.cli import main

sys.exit(main())
