# The paper's experiment, with none of our additions. docs/method.md says how we read it.
asr_config: train_asr_rnn.yaml
decode_config: decode_asr.yaml
mode: enc+dec
strategy: cma
plain_update: true # Eq. 9-10
sigma: 0.5477 # A covariance of 0.3 I
population: 15
generations: 15
seed: 0
objective: {gamma1: 1, gamma2: 1} # Eq. 12
teaching: {soften: both}
training: {lecun_init: true, eps_decay: 0.01}

genes: # Table I
    # ESPnet2 waits one epoch more than its `patience`; the 2020 recipe did not.
    patience: {path: patience, init: 3, range: [1, 8], type: int, offset: -1}
    mtlalpha: {path: model_conf.ctc_weight, init: 0.5, range: [0.01, 0.99], scale: logit}
    elayers: {path: encoder_conf.num_layers, init: 4, range: [1, 8], type: int}
    eunits: {path: encoder_conf.hidden_size, init: 320, range: [32, 1024], scale: log, type: int}
    eprojs: {path: encoder_conf.output_size, init: 320, range: [32, 1024], scale: log, type: int}
    dlayers: {path: decoder_conf.num_layers, init: 1, range: [1, 4], type: int}
    dunits: {path: decoder_conf.hidden_size, init: 300, range: [32, 1024], scale: log, type: int}
    adim: {path: decoder_conf.att_conf.adim, init: 320, range: [16, 1024], scale: log, type: int}
    aconv_chans:
        {path: decoder_conf.att_conf.aconv_chans, init: 10, range: [1, 64], scale: log, type: int}
    aconv_filts:
        {path: decoder_conf.att_conf.aconv_filts, init: 100, range: [1, 300], scale: log, type: int}
    mu: {path: teaching.mu, init: 0.3, range: [0.01, 0.99], scale: logit}
    lambda: {path: teaching.lam, init: 0.5, range: [0.01, 0.99], scale: logit}
    temperature: {path: teaching.temperature, init: 20, range: [1, 100], scale: log}
