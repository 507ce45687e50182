"""A stand-in for `trials.run_trial` that starts no process."""

import tf_mtree as mt
from tf_mtree.tuning import trials


def trial_in_process(**flags):
    def run_trial(search, job, settings, parent):
        folder = trials.trial_folder(search, settings)
        options = job | {"settings": job["settings"] | settings}
        dev = mt.train(**options, out=folder, **flags)["dev"]
        note = {"trial": folder.name, "settings": settings, "dev": dev}
        trials.files.write_json(folder.with_suffix(".json"), note)
        return note

    return run_trial
