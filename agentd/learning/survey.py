"""A look through the frames before the walk, since a kernel cannot plan the machines that it comes to need."""

from agentd.kernel import subkernel
from agentd.learning.desk import TOO_LARGE, UNPLANNED, Desk
from agentd.learning.frames import BELIEVE, CASE, LATE, STEPS, Frames, overlay
from agentd.learning.moments import choose_partial
from agentd.model.variable import NONE

PREDICTOR_WANTED, MATCHER_WANTED = 1, 2


@subkernel()
def survey(desk: Desk, frames: Frames) -> int:
    """Note the variables that the frames tell, and which machines they need that have no plan for those."""
    plans, told, members = desk.plans[0], desk.told, desk.members
    predicts = matches = False
    for frame in range(len(frames.kind)):
        kind, labelled, gaps = frames.kind[frame], False, False
        for variable in range(told.shape[1]):
            reading, label = frames.readings[frame, variable], frames.labels[frame, variable]
            if reading != NONE and not told[0, variable]:
                told[0, variable] = True
                plans.predictor = TOO_LARGE if plans.predictor == TOO_LARGE else UNPLANNED
            if (reading != NONE or label != NONE) and not told[1, variable]:
                told[1, variable] = True
                plans.matcher = TOO_LARGE if plans.matcher == TOO_LARGE else UNPLANNED
            labelled = labelled or label != NONE
            gaps = gaps or (reading < 0 and label == NONE and not members.guessed[variable])
        predicts = predicts or kind == BELIEVE or labelled
        if plans.matcher == UNPLANNED and not matches and (kind == LATE or (gaps and kind in (STEPS, CASE))):
            overlay(desk.scratch.case, frames, frame)
            matches = kind == LATE or choose_partial(desk.counts, members, desk.scratch.case, desk.scratch.chosen[0])
    for watched in desk.selection.watched:
        predicts = predicts or watched.otherwise != NONE or desk.selection.tallies[watched.row].episodes > 0
        matches = matches or watched.otherwise != NONE
    predicts, matches = predicts and plans.predictor == UNPLANNED, matches and plans.matcher == UNPLANNED
    return PREDICTOR_WANTED * predicts + MATCHER_WANTED * matches
