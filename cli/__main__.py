from towline.cli.main import main

main(prog_name="towline")
