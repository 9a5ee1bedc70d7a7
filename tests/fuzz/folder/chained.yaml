name: Align
rules: input
params: {sample: [a, b]}
steps:
  trim: {each: sample, run: trim $sample, time: 10m}
  map: {each: sample, after: trim, run: map $sample, time: 1h, cpus: 2}
  call: {after: map, run: call}
  report: {after: call, run: report, rule: "Other#report"}
