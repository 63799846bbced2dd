"""Formats that people bring and eml does not read. Each is named, with how to export it."""

import re

from eml.errors import EmlError

SACCT = (
    "sacct --parsable2 --allocations --format=JobID,JobName,User,Account,Partition,Submit,Start,"
    "End,Elapsed,State,Timelimit,ReqCPUS,ReqNodes,ReqMem,ReqTRES"
)
_AS_CSV = "Write a CSV file with a row a job, and the columns job, user, submit, start and end"
_AS_PLAN = "Export the plan as MS Project XML, Primavera XER, CSV or Excel."
_SLURM_STATE = r"(COMPLETED|FAILED|TIMEOUT|CANCELLED|RUNNING|PENDING|OUT_OF_ME|NODE_FAIL)"

# How a file begins, what it then is, and what to do. The first match counts.
_BINARY = (
    (rb"%PDF-", "a PDF", "Export the table from the program that printed it, as CSV or Excel."),
    (rb"SQLite format 3\0", "an SQLite database", "Export one table or query as CSV."),
    (rb"ARROW1|FEA1", "a Feather file", "Save it as Parquet or CSV."),
    (rb"\x89HDF\r\n", "an HDF5 file", "Save the table as Parquet or CSV."),
    (rb"\x80[\x04\x05]\x95", "a Python pickle", "Save it as Parquet or CSV."),
    (rb"\x28\xb5\x2f\xfd", "packed by zstd", "Unpack it, or pack it by gzip, bzip2 or xz."),
    (rb"(?s).{257}ustar[\0 ]", "a tar archive", "Unpack it, and give the table inside."),
    (rb"(?s)PK\x03\x04.*Index/Document", "an Apple Numbers file", "Export it as Excel or CSV."),
)
_TEXT = (
    (r'(?s)\s*\{.*"(meta|jobs)"\s*:.*("plugin"|"job_id")', "Slurm's JSON", f"Run: {SACCT}"),
    (r"(?s)(%YAML.*\n)?(---\n)?(meta|jobs):\s*\n", "Slurm's YAML", f"Run: {SACCT}"),
    (r"\s*JobId=\d+ ", "output of scontrol, or Slurm's completion log", f"Run: {SACCT}"),
    (
        rf"\s*\d[\d_+.\[\]%-]*(\|(.*\|)?|  (.* )?)({_SLURM_STATE}|[\dT-]+:\d\d:\d\d\b)",
        "sacct's output with no header",
        "Run sacct again without --noheader (-n), or add a first row that names each column.",
    ),
    (
        r"(\d\d/\d\d/\d{4} \d\d:\d\d:\d\d;[A-Za-z];[^;\n]*;)|\s*Job Id: \S+\n\s+Job_Name = ",
        "PBS or Torque accounting",
        f"{_AS_CSV}, from the user, qtime, start and end of its E records.",
    ),
    (
        r"(#.*\n)*[^:\n]+(:[^:\n]*){4}:\d+(:[^:\n]*){2}(:\d{10,13}){2}(:[^:\n]*){30}|=+\nqname ",
        "Grid Engine accounting",
        f"{_AS_CSV}, from its job_number, owner, submission_time, start_time and end_time.",
    ),
    (
        r'(#.*\n)*"(JOB_[A-Z_0-9]+|EVENT_ADRSV_FINISH)" "\d|\s*Accounting information about jobs',
        "LSF accounting",
        f"{_AS_CSV}, from the jobid, user, submit_time, start_time and finish_time of bjobs -a -o.",
    ),
    (
        r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:',
        "JSON",
        "Save it as CSV, as pandas.read_json(path).to_csv(...) does.",
    ),
    (r"MPX[,;]", "an MPX plan", _AS_PLAN),
    (r"ERMHDR\t", "a Primavera plan", "Give it to `eml summarize`, which writes jobs.csv."),
    (r"(?i)\s*<(!doctype html|html|table)\b", "a web page", "Save its table as CSV or Excel."),
    (
        r"\s*<(\?xml|Project\b)",
        "XML",
        "Save a table as CSV or Excel. Give an MS Project plan to `eml summarize`.",
    ),
)
_PLAN_SUFFIXES = {
    ".mpp": "MS Project's own format, MPP",
    ".mpt": "an MS Project template",
    ".pp": "an Asta Powerproject plan",
    ".gan": "a GanttProject plan",
    ".pod": "a ProjectLibre plan",
}
_OLE, _MS_PROJECT = b"\xd0\xcf\x11\xe0", b"MSProject.MPP"
_OPENING = 4096  # bytes or characters


def refuse_binary(data: bytes) -> None:
    if data.startswith(_OLE) and _MS_PROJECT in data:
        refuse_plan(".mpp")
    for pattern, name, remedy in _BINARY:
        if re.match(pattern, data[:_OPENING]):
            raise _unread(name, remedy)


def refuse_text(text: str) -> None:
    for pattern, name, remedy in _TEXT:
        if re.match(pattern, text[:_OPENING]):
            raise _unread(name, remedy)


def refuse_plan(suffix: str, data: bytes = b"") -> None:
    if name := _PLAN_SUFFIXES.get(suffix.lower()):
        raise _unread(name, "In that program, save or export the plan as MS Project XML.")
    if b"<APIBusinessObjects" in data[:_OPENING]:
        raise _unread("Primavera's XML", "In P6, export the project as XER.")


def _unread(name: str, remedy: str) -> EmlError:
    return EmlError(f"It is {name}, which is not read here. {remedy}")
