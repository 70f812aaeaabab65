"""Reading Temporal's histories as an SRE would."""

import json


async def history_of(stack, workflow_id):
    """Of a workflow that has ended or is about to."""
    handle = (await stack.temporal()).get_workflow_handle(workflow_id)
    events = [event async for event in handle.fetch_history_events(wait_new_event=True)]
    history = await handle.fetch_history()
    assert len(history.events) == len(events)
    return history


def summaries(history):
    """What the UI shows for each activity, timer and child."""
    found = (event.user_metadata.summary.data for event in history.events)
    return [json.loads(data) for data in found if data]


def result_of(history):
    return json.loads(
        history.events[-1].workflow_execution_completed_event_attributes.result.payloads[0].data
    )


def children(history):
    started = (event.child_workflow_execution_started_event_attributes for event in history.events)
    return [each.workflow_execution.workflow_id for each in started if each.workflow_execution.workflow_id]
