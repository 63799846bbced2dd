"""A binary heap of jobs in an array, since the compiled simulation allocates nothing.

The job with the least key is first, and of equal keys the oldest.
"""

from eml.predictors.arrays import Floats, Ints


def precedes(key: Floats, job: int, other: int) -> bool:
    return key[job] < key[other] or (key[job] == key[other] and job < other)


def push(heap: Ints, size: int, key: Floats, job: int) -> None:
    """Add a job to a heap that holds `size` so far."""
    place = size
    while place and precedes(key, job, heap[(place - 1) // 2]):
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = job


def pop(heap: Ints, size: int, key: Floats) -> int:
    """Take the first job from a heap that holds `size` so far."""
    first, last, place = heap[0], heap[size - 1], 0
    while 2 * place + 1 < size - 1:
        child = 2 * place + 1
        if child + 1 < size - 1 and precedes(key, heap[child + 1], heap[child]):
            child += 1
        if precedes(key, last, heap[child]):
            break
        heap[place], place = heap[child], child
    heap[place] = last
    return first
