"""Evaluates with HTCondor's own library: JSON in, JSON out. A program, because it can crash."""

import json
import sys

import htcondor2  # noqa: F401 (importing it first switches on what a pool really uses)

# isort: split
import classad2


def main():
    request = json.load(sys.stdin)
    my, target = classad2.ClassAd(request["my"]), classad2.ClassAd(request["target"])
    my["Probe"] = classad2.ExprTree(request["probe"])
    for text in request["expressions"]:
        my["Subject"] = classad2.ExprTree(text)
        try:
            answer = my.lookup("Probe").eval(my, target)
        except classad2.ClassAdException:
            answer = None
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
