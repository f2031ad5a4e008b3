# The paper's own grid, for its Tables III and IV. It needs a cluster: try --dry_run first.
search: search_paper.yaml
grid:
    mode: [cma, enc, dec, enc+dec]
    population: [15, 25, 50]
seeds: [0]
