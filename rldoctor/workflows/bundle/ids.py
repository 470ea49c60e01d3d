"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "acceptance-step-failed": "A step of the acceptance failed or ran out of time. Its log is in the archive.",
    "acceptance-step-skipped": "A step of the acceptance could not run here, so it proves nothing either way.",
    "bundle-without-source": "The bundle was built outside a clone, so it lacks the GPU tests and the benchmark.",
}
