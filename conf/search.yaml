# The default search. docs/additions.md explains what it adds to the paper.
asr_config: train_asr_small.yaml
decode_config: decode_asr.yaml
decode: {ctc_weight: 0.4, penalty: 0.7}
mode: enc+dec
strategy: cma
population: 8
generations: 5
sigma: 0.35
seed: 0

max_params: 1M
objective: {selection: pareto, loss_weight: 20}
teacher_rule: best
inherit: {weights: true, epochs: 15%} # of max_epoch
early_stop: {after: 0.5, margin: 1.05}
finish:
    sizes: [900k, 300k, 100k]
    epochs: 900%
    average: 30
    # Short children favour a low rate, and a finalist soon outgrows its teacher.
    values: {training.inherited_rate: 1, scheduler_conf.pct_start: 0.05, teaching.mu: 0}
    # When a time limit leaves one worker under half the finish, each starts from the last.
    relay: {epochs: 40%, values: {training.refit: true}}
# Under a time limit, shorter ones are not worth their time.
min_epochs: {child: 3, finalist: 90}

teaching: {mu: 0.2, lam: 0.3, temperature: 2, ctc: 0.5, input: augmented}
augment: {stretch: 0.3, warp: 0.08, time_mask: 0.05, band_mask: 0.15, splice: 0.6}
training: {muon: true, lecun_init: true, shuffle: 0.3, inherited_rate: 0.25}

genes:
    eunits:
        {path: encoder_conf.hidden_size, range: [16, 192], scale: log, type: int, step: 8, spread: 1.3}
    eprojs:
        {path: encoder_conf.output_size, range: [24, 192], scale: log, type: int, step: 4, spread: 0.7}
    dunits:
        {path: decoder_conf.hidden_size, range: [24, 160], scale: log, type: int, step: 4, spread: 0.7}
    adim:
        {path: decoder_conf.att_conf.adim, range: [16, 128], scale: log, type: int, step: 8, spread: 0.7}
    mtlalpha: {path: model_conf.ctc_weight, range: [0.2, 0.8], scale: logit, spread: 0.5}
    rate: {path: training.inherited_rate, range: [0.02, 1], scale: log}
    dropout: {path: encoder_conf.dropout, range: [0.05, 0.3], scale: log, spread: 0.5}
    stretch: {path: augment.stretch, range: [0.2, 0.35], spread: 0.5}
    time_mask: {path: augment.time_mask, range: [0.02, 0.15], scale: log, spread: 0.5}
    mu: {path: teaching.mu, range: [0.01, 0.9], scale: logit}
    lambda: {path: teaching.lam, range: [0.01, 0.99], scale: logit}
    temperature: {path: teaching.temperature, range: [1, 10], scale: log}
