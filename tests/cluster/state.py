"""A look into a coordinator's state directory."""


def job_files(cluster, pattern="*"):
    return sorted((cluster.state_directory / "jobs").glob(pattern))


def job_file_kinds(cluster, job):
    return {path.name.split(".", 2)[2] for path in job_files(cluster, f"{job}.*")}


def flip_a_bit(path, offset=1, bit=0):
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1 << bit]))
