# A fleet of pumps: is a bearing worn, and should the pump run on or be serviced? See docs/pumps.md.
name: pumps
step: 1h
learning:
  label_window: 30d # a work order can reach this far back
  strength: 30 # the cases that a guessed row is worth

variables:
  bearing: {states: [sound, worn], table: [0.9, 0.1]}
  vibration: # mm/s. This table and the next are rough guesses, which work orders will correct
    parents: [bearing]
    bins: [2.8, 4.5]
    table: {sound: [0.7, 0.25, 0.05], worn: [0.05, 0.25, 0.7]}
  temperature: # °C
    parents: [bearing]
    bins: [60, 70]
    table: {sound: [0.6, 0.3, 0.1], worn: [0.15, 0.35, 0.5]}
  oil:
    parents: [bearing]
    states: [clean, metal]
    table: {sound: [0.97, 0.03], worn: [0.05, 0.95]}
    strength: 200

inputs:
  vibration: {topic: "pumps/{entity}/telemetry", value: vibration, time: time, expires: 10m}
  temperature: {topic: "pumps/{entity}/telemetry", value: temperature, time: time, expires: 10m}
  oil: {topic: "pumps/{entity}/oil"}
  bearing:
    topic: maintenance/orders
    entity_from: pump
    value: bearing
    label: true
    since: since
    time: repaired
    id: order
    otherwise: sound # nobody writes a work order for a healthy pump

beliefs: [bearing]

decisions:
  upkeep:
    given: [bearing]
    utility:
      run: {sound: 0, worn: -10}
      service: {sound: -4, worn: -2}
    fallback: run
    deadline: 1d
    probes:
      oil: {cost: 0.5, latency: 4h, fresh: 2d, request: "pumps/{entity}/sample"}
