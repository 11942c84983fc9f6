"""A look into a coordinator's state directory."""


def job_files(cluster, pattern="*"):
    return sorted((cluster.state_directory / "jobs").glob(pattern))


def job_file_kinds(cluster, job):
    return {path.suffix[1:] for path in job_files(cluster, f"{job}.*")}
