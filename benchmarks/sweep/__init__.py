"""Every feature on inputs that nothing was tuned to, with the worst ratios first.

`features` names the calls and their peers, `inputs` makes the data, and `ways` hands it over as
users do. `commands` times the program. The peer is scikit-learn on the CPU, on either device.
Answers are not checked here: the tests and the main benchmark do that.
"""
