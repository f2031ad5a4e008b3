# A search of Conformers. For a model of your own, start from `espnet-dies init`.
asr_config: train_asr_conformer.yaml
decode_config: decode_asr.yaml
mode: enc+dec
population: 6
generations: 3
sigma: 0.4
seed: 0

objective: {selection: pareto, loss_weight: 20}
teacher_rule: best
inherit: {weights: true, epochs: 20%}
early_stop: {after: 0.5}
finish: {epochs: 200%, values: {training.inherited_rate: 1, teaching.mu: 0}}

teaching: {mu: 0.2, lam: 0.3, temperature: 2, ctc: 0.5, input: augmented}
augment: {stretch: 0.2, warp: 0.08, time_mask: 0.05, band_mask: 0.15, splice: 0.6}
training: {muon: true, shuffle: 0.2, inherited_rate: 0.5, refit: true}

size_genes: true
genes:
    blocks: {path: encoder_conf.num_blocks, range: [2, 8], type: int}
    kernel: {path: encoder_conf.cnn_module_kernel, range: [3, 31], type: odd}
    mtlalpha: {path: model_conf.ctc_weight, range: [0.2, 0.8], scale: logit, spread: 0.5}
    rate: {path: training.inherited_rate, range: [0.02, 1], scale: log}
    mu: {path: teaching.mu, range: [0.01, 0.9], scale: logit}
    lambda: {path: teaching.lam, range: [0.01, 0.99], scale: logit}
    temperature: {path: teaching.temperature, range: [1, 10], scale: log}
