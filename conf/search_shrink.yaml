# Shrinks a model of your own: add parent=MODEL and, say, max_params=20%.
# The front end, tokens and architecture are the parent's; the optimiser is train_asr_small.yaml's.
asr_config: train_asr_small.yaml
decode_config: decode_asr.yaml
asr: {max_epoch: 20}
mode: enc+dec
population: 6
generations: 3
sigma: 0.4
seed: 0

objective: {loss_weight: 20}
teacher_rule: best
inherit: {weights: true, epochs: 30%}
early_stop: {after: 0.5}
finish: {epochs: 900%, values: {training.inherited_rate: 1}}

teaching: {mu: 0.3, lam: 0.3, temperature: 2, ctc: 0.5, input: augmented}
augment: {stretch: 0.25, warp: 0.08, time_mask: 0.04, band_mask: 0.15, splice: 0.6}
training: {muon: true, lecun_init: true, shuffle: 0.3, inherited_rate: 0.5, refit: true}

size_genes: true
genes:
    rate: {path: training.inherited_rate, range: [0.02, 1], scale: log}
    mu: {path: teaching.mu, range: [0.01, 0.99], scale: logit}
    lambda: {path: teaching.lam, range: [0.01, 0.99], scale: logit}
    temperature: {path: teaching.temperature, range: [1, 20], scale: log}
