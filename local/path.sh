# shellcheck shell=bash
# ESPnet's path.sh sources this last. Settings for your own site go here.
