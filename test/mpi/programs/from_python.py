"""Messages, collectives and a window from mpi4py, which loads MPI late and asks for MPI_THREAD_MULTIPLE."""

from array import array
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, ranks = world.rank, world.size
left, right = (rank - 1) % ranks, (rank + 1) % ranks
assert MPI.Query_thread() == MPI.THREAD_MULTIPLE


def letter(sender, tag):
    return {"from": sender, "numbers": list(range(sender, sender + 10**tag))}


def exchange(tag):
    return world.sendrecv(letter(rank, tag), right, tag, source=left, recvtag=tag)


with ThreadPoolExecutor(6) as pool:
    assert list(pool.map(exchange, range(6))) == [letter(left, tag) for tag in range(6)]
assert world.alltoall([(rank, peer) for peer in range(ranks)]) == [(peer, rank) for peer in range(ranks)]

cells = array("q", [0, 0])
fetched = array("q", [0])
window = MPI.Win.Create(cells, cells.itemsize, comm=world)
window.Fence()
window.Put(array("q", [100 + rank]), right, target=0)
window.Accumulate(array("q", [rank + 1]), right, target=1, op=MPI.SUM)
window.Fence()
assert list(cells) == [100 + left, left + 1]
window.Get(fetched, right, target=0)
window.Fence()
assert fetched[0] == 100 + rank
window.Free()
print(f"rank {rank} passed\n", end="")
