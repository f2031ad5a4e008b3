# The default search at a small scale, with each addition switched in turn.
search: search.yaml
overrides:
    asr.encoder_conf.hidden_size: 64
    asr.encoder_conf.output_size: 64
    asr.decoder_conf.hidden_size: 48
    max_params: 150k
    finish.sizes: [150k]
    population: 4
    time_limit: 5m
    min_epochs.child: 1 # Several arms differ only in their children.
arms:
    default:
    no-teaching: {mode: cma}
    no-inheritance: {inherit.weights: false}
    refit: {training.refit: true}
    no-splicing: {augment.splice: 0}
    no-early-stop: {early_stop.after: 0}
    no-muon: {training.muon: false}
    random: {strategy: random}
seeds: [0, 1, 2]
