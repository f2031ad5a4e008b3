# The paper's initial individual: the AN4 recipe of ESPnet in 2020, with ctc_weight 0.5 (Table I).
frontend_conf:
    fs: 16000
    n_fft: 512
    win_length: 400
    hop_length: 160
normalize: global_mvn

encoder: rnn
encoder_conf:
    num_layers: 4
    hidden_size: 320
    output_size: 320
    subsample: [2, 2, 1, 1]
decoder: rnn
decoder_conf:
    num_layers: 1
    hidden_size: 300
    att_conf:
        adim: 320
        aconv_chans: 10
        aconv_filts: 100
model_conf:
    ctc_weight: 0.5

optim: adadelta
optim_conf:
    lr: 1.0
    rho: 0.95
    eps: 1.0e-8
grad_clip: 5
batch_type: sorted
batch_size: 30
max_epoch: 20
patience: 2
early_stopping_criterion: [valid, acc, max]
best_model_criterion: [[valid, acc, max]]
keep_nbest_models: 1
