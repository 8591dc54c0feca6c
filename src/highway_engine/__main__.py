from highway_engine.cli import main

main(prog_name="hwe")
