# The paper's experiment at a thirteenth of the size, with 21 individuals a run in place of 226.
search: search_paper.yaml
overrides:
    genes.elayers.init: 3
    genes.eunits.init: 96
    genes.eprojs.init: 96
    genes.dunits.init: 96
    genes.adim.init: 96
    genes.aconv_filts.init: 30
    asr.batch_size: 15 # A model this small needs the extra steps.
    population: 5
    generations: 4
arms:
    cma: {mode: cma}
    enc: {mode: enc}
    dec: {mode: dec}
    enc+dec:
    soften-teacher: {teaching.soften: teacher}
seeds: [0, 1, 2]
