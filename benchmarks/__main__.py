import sys

if __name__ == "__main__":
    if sys.argv[1:2] == ["features"]:
        from benchmarks import table

        table.main(sys.argv[2:])
    else:
        from benchmarks import run

        run.main()
