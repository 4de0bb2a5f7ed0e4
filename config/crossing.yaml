# A robot at a kerb listens, looks or goes, and goes sooner when it is in a hurry. See docs/robot.md.
name: crossing
mqtt: {session: clean, keepalive: 2s}
step: message
expires: 30s

variables:
  hurry: {states: [no, yes, away], table: [0.79, 0.2, 0.01], strength: fixed} # away: it is not at a kerb
  car: {states: [none, coming], table: [0.97, 0.03], strength: 100}
  sound:
    parents: [car]
    states: [quiet, engine]
    table: {none: [0.95, 0.05], coming: [0.1, 0.9]}
    strength: 50
  sight:
    parents: [car]
    states: [clear, lights]
    table: {none: [0.98, 0.02], coming: [0.03, 0.97]}
    strength: 50

beliefs: [car]

decisions:
  kerb:
    given: [hurry, car]
    utility:
      stay: {"*": 0}
      cross: {away: -20, "*": {none: 1, coming: -20}}
    fallback: stay
    requires: [hurry] # the robot's own report: without it, it may not be at a kerb at all
    valid_for: 1s
    deadline: 4s
    delay_cost: {hurry: {yes: 1, "*": 0.05}}
    probes:
      sound: {cost: 0.005, latency: 500ms, fresh: 4s, request: "robot/{entity}/listen"}
      sight: {cost: 0.02, latency: 1.5s, fresh: 3s, request: "robot/{entity}/look"}
