from espnet_dies.cli.main import main

main()
