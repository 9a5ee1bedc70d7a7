params: {rows: {csv: input}}
steps: {each_row: {each: rows, run: env}}
