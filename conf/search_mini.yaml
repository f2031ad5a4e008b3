# Every step of a search in seconds, for the sample in ESPnet's wheel. It learns nothing useful.
asr_config: train_asr_small.yaml
decode_config: decode_asr.yaml
asr:
    max_epoch: 3
    batch_size: 2
    encoder_conf: {num_layers: 2, hidden_size: 24, output_size: 24}
    decoder_conf: {hidden_size: 16, att_conf: {adim: 16}}
decode: {beam_size: 3}
mode: enc+dec
population: 3
generations: 2
seed: 0
teaching: {temperature: 2}
augment: {stretch: 0.1, time_mask: 0.1, splice: 0.5}
training: {muon: true, refit: true}
inherit: {weights: true, epochs: 2}
finish: {epochs: 100%}

genes:
    elayers: {path: encoder_conf.num_layers, range: [1, 4], type: int}
    eunits: {path: encoder_conf.hidden_size, range: [8, 256], scale: log, type: int}
    eprojs: {path: encoder_conf.output_size, range: [8, 256], scale: log, type: int}
    dunits: {path: decoder_conf.hidden_size, range: [8, 256], scale: log, type: int}
    mtlalpha: {path: model_conf.ctc_weight, range: [0, 1]}
    mu: {path: teaching.mu, range: [0.01, 0.99], scale: logit}
    lambda: {path: teaching.lam, range: [0.01, 0.99], scale: logit}
    temperature: {path: teaching.temperature, range: [1, 100], scale: log}
