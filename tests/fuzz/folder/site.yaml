defaults: {time: 1h}
chains: {prepare: {tasks: "trim, map"}}
