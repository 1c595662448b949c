from stormlens.cli import main

main()
