# Runs each sample's steps in one allocation:  rota plan job.yaml --rules rules.yaml
chains:
  sample: {workflow: variants, tasks: "sequence, align, call"}
variants:
  align: {time: 10m, mem: 512M}
