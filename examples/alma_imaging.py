"""The ALMA study, on a generated log: forecast imaging times, replay the past, plan the next jobs.

The log has the attributes and the spread of the observatory's 410 jobs, but no row of it is real.
"""

from eml import learn
from eml.report.replay import readable
from eml.scheduling import replay, schedule
from eml.scheduling.uncertain.alma import SERVERS, generated_alma

log = generated_alma()
print("Generated processing times, in hours:")
print((log["processing_time"] / 3600).describe().round(1).to_string())

past = replay(log, SERVERS, target="processing_time")
print(readable(past).to_string(index=False))

model = learn.fit(log[:380], "processing_time")
jobs = log[380:].drop(columns="processing_time")
jobs["release"] = jobs["submit"] - jobs["submit"].min()
plan = schedule(jobs, model, machines=SERVERS, policy="robust", time_limit=3)
print(plan.table.sort_values("turn").head(10).to_string(index=False))
print(plan.notes[0])
