name: Bug report
description: A wrong result, a hang, a crash, or a kernel that the watchdog still kills.
labels: [bug]
body:
  - type: textarea
    id: what
    attributes:
      label: What happened, and what did you expect?
      description: Give the command and all that longhaul printed. A small program that shows it helps most.
    validations:
      required: true
  - type: input
    id: version
    attributes:
      label: The output of `longhaul --version`, and how you installed it
      placeholder: longhaul 0.1.0, from the wheel
    validations:
      required: true
  - type: textarea
    id: doctor
    attributes:
      label: The output of `longhaul doctor`
      description: It names your GPU, driver and watchdog, and changes nothing.
      render: text
    validations:
      required: true
  - type: textarea
    id: check
    attributes:
      label: The output of `longhaul check -- YOUR_PROGRAM`
      description: >-
        It runs your program several times, with all that the program does, such as writing files. If that is not safe or
        takes too long, give the output of `longhaul check` alone, which runs built-in kernels.
      render: text
    validations:
      required: true
