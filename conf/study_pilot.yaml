# The paper's experiment at a fortieth of the size, with 13 individuals a run in place of 226.
search: search_paper.yaml
overrides:
    genes.elayers.init: 3
    genes.eunits.init: 48
    genes.eprojs.init: 64
    genes.dunits.init: 64
    genes.adim.init: 32
    genes.aconv_chans.init: 5
    genes.aconv_filts.init: 15
    # The encoder still ends at 40 ms.
    asr.frontend_conf.n_mels: 40
    asr.frontend_conf.hop_length: 320
    asr.encoder_conf.subsample: [2]
    # A model this small needs more steps, and longer ones.
    asr.batch_size: 15
    asr.optim_conf.eps: 1.0e-6
    asr.max_epoch: 15
    population: 6
    generations: 2
arms:
    cma: {mode: cma}
    enc: {mode: enc}
    dec: {mode: dec}
    enc+dec:
    soften-teacher: {teaching.soften: teacher}
seeds: [0, 1, 2]
