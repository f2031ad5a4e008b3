#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'EOF'
Usage: ./run.sh [--stage 10] [options]

Stages, numbered as in asr.sh. Missing data and features are made whatever the stage.
  1-5 data   10 statistics and features   11 search   12 decoding   13 report   14 packing
  15 adapting the chosen model to the test speakers, with --stop_stage 15

  --stage N          first stage (1)
  --stop_stage N     last stage (14)
  --corpus NAME      an4, or mini_an4: a seven-utterance sample for trying things out
  --an4 DIR          a copy of AN4 (or set AN4); without one it is downloaded
  --train_set NAME   your own data in place of AN4, named as for asr.sh: a folder under
  --valid_set NAME     DUMPDIR/FEATS_TYPE or else under data, or a path
  --test_sets "A B"
  --dumpdir DIR      (dump)
  --feats_type TYPE  (raw); fbank_pitch, fbank or extracted train on feats.scp
  --config FILE      search config (conf/search.yaml; conf/search_mini.yaml for mini_an4)
  --study FILE       a grid of searches in its place, such as conf/study_paper.yaml
  --dies_args "..."  key=value overrides, such as "generations=3 max_params=300k"
  --tag NAME         the run goes in exp/CORPUS/NAME (the config's name)
  --nj N             workers (one a core; on a queue, one an individual)
  --ngpu N           GPUs, which the workers share (0)
  --cmd "..."        a queue, such as "slurm.pl --mem 4G" (cmd.sh's, if there is one)
  --scheduler ADDR   a Dask scheduler to work on instead; --insecure true allows one without TLS
  --sat true         stage 14 also makes chosen_sat by speaker-adaptive training; stage 15 uses it
  --adapt_args "..." for stage 15, such as "--method cv folds=4"
  --dry_run          check everything, estimate time and disk, and stop
EOF
}

die() {
    echo "error: $*" >&2
    exit 2
}

stage=1 stop_stage=14 corpus=an4 an4=${AN4:-} config='' dies_args='' tag='' nj='' ngpu=0
train_set='' valid_set='' test_sets='' dumpdir=dump feats_type=raw
study='' cmd='' scheduler='' insecure=false dry_run=false sat=false adapt_args=''
while [ $# -gt 0 ]; do
    [[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
    name=${1#--} && name=${name//-/_}
    case --${name} in
    --help | --_h) usage && exit ;;
    --dry_run | --insecure | --sat)
        printf -v "${name}" true
        [[ ${2:-} != true && ${2:-} != false ]] || { printf -v "${name}" %s "$2" && shift; }
        shift
        ;;
    --stage | --stop_stage | --corpus | --an4 | --config | --dies_args | --tag | --nj | --ngpu | \
        --train_set | --valid_set | --test_sets | --dumpdir | --feats_type | --cmd | --scheduler | \
        --study | --adapt_args)
        [ $# -ge 2 ] || die "$1 needs a value"
        printf -v "${name}" %s "$2"
        shift 2
        ;;
    *) die "unknown option '$1'; see ./run.sh --help" ;;
    esac
done
for name in stage stop_stage ngpu ${nj:+nj}; do
    [[ ${!name} =~ ^[0-9]{1,9}$ ]] || die "--${name} takes a whole number, not '${!name}'"
done
[ "${stage}" -le "${stop_stage}" ] || die "--stage ${stage} is after --stop_stage ${stop_stage}"
[[ ${tag} != */* && ${tag} != .* ]] || die "--tag is a plain name, not '${tag}'"
[[ -z ${study} || -z ${config} ]] || die "a study names its own search config; drop --config"
config=${config:-${study}}
case ${corpus} in
an4) config=${config:-conf/search.yaml} ;;
mini_an4) config=${config:-conf/search_mini.yaml} ;;
*) die "--corpus is an4 or mini_an4, not '${corpus}'" ;;
esac
case ${feats_type} in
raw | raw_copy) ;;
fbank_pitch | fbank | extracted) dies_args="asr.frontend=null ${dies_args}" ;;
*) die "--feats_type is raw, raw_copy, fbank_pitch, fbank or extracted, not '${feats_type}'" ;;
esac
[[ -z ${train_set}${valid_set}${test_sets} || (-n ${train_set} && -n ${valid_set}) ]] ||
    die "your own data needs both --train_set and --valid_set"

# In an ESPnet checkout. Its scripts read unset variables, and AN4=downloads means "fetch it".
if [ -f ./path.sh ] && [ -f ./db.sh ]; then
    set +u
    # shellcheck source=/dev/null
    . ./path.sh && . ./db.sh
    set -u
    an4=${an4:-${AN4:-}}
fi
train_cmd=${cmd} cuda_cmd=${cmd} decode_cmd=${cmd}
if [ -z "${cmd}" ] && [ -f ./cmd.sh ]; then
    set +u
    # shellcheck source=/dev/null
    . ./cmd.sh
    set -u
    if [[ ${train_cmd} == ssh.pl* ]]; then
        echo "cmd.sh names ssh.pl, which is no queue, so the search runs on this machine"
        train_cmd='' cuda_cmd='' decode_cmd=''
    fi
fi
if [ "${ngpu}" -gt 0 ]; then cmd=${cuda_cmd}; else cmd=${train_cmd}; fi
[ "${an4}" != downloads ] || an4=''
unset AN4

root=$(dirname "$(realpath "$0")")
# shellcheck source=local/python.sh
. "${root}/local/python.sh"
find_python "${root}"

# In the background, so that a signal to this script alone still reaches the search.
dies() {
    "${python}" -P -m espnet_dies "$@" &
    trap 'kill -TERM $! 2>/dev/null; wait $! || exit; exit 143' TERM
    trap 'kill -INT $! 2>/dev/null; wait $! || exit; exit 130' INT
    wait $!
}

runs() { [ "${stage}" -le "${2:-$1}" ] && [ "${stop_stage}" -ge "$1" ]; }

# asr.sh trains on its dump of a set.
find_set() {
    local folder
    for folder in "${dumpdir}/${feats_type}/$1" "data/$1" "$1"; do
        [ ! -d "${folder}" ] || { echo "${folder}" && return; }
    done
    die "no set '$1' in ${dumpdir}/${feats_type} or data; run asr.sh's stages 1-4 first"
}

tests=()
if [ -n "${train_set}" ]; then
    train=$(find_set "${train_set}")
    valid=$(find_set "${valid_set}")
    read -r -d '' -a names <<<"${test_sets}" || true
    for name in "${names[@]}"; do
        tests+=("$(find_set "${name}")")
    done
    corpus=$(basename "${train}")
else
    data=data/${corpus}
    train=${data}/train_nodev valid=${data}/train_dev tests=("${data}/test")
    # This file is written last, and its paths are absolute, so it also shows a folder that has moved.
    first_wav=$(sed -n '1s/^[^ ]* //p' "${data}/test/wav.scp" 2>/dev/null || true)
    if runs 1 5 || { runs 10 15 && [ ! -f "${first_wav}" ]; }; then
        echo "Stages 1-5: data in ${data}"
        dies prepare "${corpus}" "${data}" ${an4:+--an4 "${an4}"}
    fi
fi
exp=exp/${corpus}/${tag:-$(basename "${config%.*}")}

machines=(${nj:+--nj "${nj}"} ${scheduler:+--scheduler "${scheduler}"})
! "${insecure}" || machines+=(--insecure)
job=("${config}" --train "${train}" --valid "${valid}" --exp "${exp}" --overrides "${dies_args}"
    --ngpu "${ngpu}" --cmd "${cmd}" "${machines[@]}")
if [ -n "${study}" ]; then # It does only what is missing, and ends in its report.
    [ "${stop_stage}" -lt 12 ] || job+=("${tests[@]/#/--test=}")
    ! "${dry_run}" || job+=(--dry_run)
    ! runs 11 14 || dies study "${job[@]}"
    exit
fi
search=(search "${job[@]}" "${tests[@]/#/--check=}")
if "${dry_run}"; then
    dies "${search[@]}" --dry_run
    exit
fi
if runs 11; then
    echo "Stages 10-11: features and search in ${exp}"
    [ "${stop_stage}" -lt 13 ] || search+=(--quiet)
    dies "${search[@]}"
elif runs 10; then
    echo "Stage 10: statistics and features in ${exp}"
    dies "${search[@]}" --cache_only
fi
if runs 12 15; then # It does only what is missing.
    echo "Stage 12: decoding ${tests[*]}"
    dies decode "${exp}" "${tests[@]/#/--data=}" --cmd "${decode_cmd}" "${machines[@]}"
fi
if runs 13; then
    echo "Stage 13: results in ${exp}/RESULTS.md"
    dies report "${exp}" --out "${exp}/report"
    echo
    dies status "${exp}"
    echo
fi
if runs 14; then
    dies pack "${exp}/chosen" "${exp}/chosen.zip"
fi
final=${exp}/chosen
if "${sat}" && runs 14 15; then
    final=${exp}/chosen_sat
    if runs 14 || [ ! -f "${final}/model.pth" ]; then
        dies sat "${exp}/chosen" "${final}" --train "${train}"
        dies pack "${final}" "${final}.zip"
    fi
fi
if runs 15; then
    read -r -d '' -a options <<<"${adapt_args}" || true
    [ ${#tests[@]} -gt 0 ] || tests=("${valid}")
    for folder in "${tests[@]}"; do
        echo "Stage 15: adapting ${final} to the speakers of ${folder}"
        dies adapt "${final}" --data "${folder}" \
            --out "${exp}/adapted/${final##*/}/$(basename "${folder}")" "${options[@]}"
    done
fi
if runs 12 15; then
    echo "Chosen model: ${exp}/chosen"
fi
