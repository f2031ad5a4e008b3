"""The 18 phonemes of the paper's Table 1, in TIMIT's spelling."""

CLASSES = {
    "vowels": ("ah", "aw", "ax", "ax-h", "uh", "uw"),
    "fricatives": ("dh", "f", "sh", "v", "z", "zh"),
    "plosives": ("b", "d", "g", "p", "q", "t"),
}
CLASS_OF = {phoneme: name for name, phonemes in CLASSES.items() for phoneme in phonemes}
