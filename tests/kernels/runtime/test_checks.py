"""The mode is fixed at import, so each test starts an interpreter of its own."""

import textwrap

ACCESSES = """
    import numpy as np
    from rankthree._kernels.runtime.interleave import load_points, store_points
    from rankthree._kernels.runtime.jit import kernel, step
    from rankthree._kernels.runtime.span import as_vectors, load, prefetch, section, span

    GET, SET, ROW, SECTION, LOAD, POINTS, ARRAY, PREFETCH = range(8)

    @step
    def touch(how, i, j, array):
        matrix = span(array)
        row = matrix[1]
        if how == GET:
            row[0] = matrix[i, j]
        elif how == SET:
            matrix[i, j] = 1.0
        elif how == ROW:
            row[0] = len(matrix[i])
        elif how == SECTION:
            row[0] = len(section(row, i, j))
        elif how == LOAD:
            as_vectors(row)[0] = load(row, i, as_vectors(row)[0])
        elif how == POINTS:
            store_points(row, j, load_points(row, i, (0, 0)))
        elif how == ARRAY:
            row[0] = array[i, j]
        else:
            prefetch(row, i)

    @kernel
    def run(how, i, j, array):
        touch(how, i, j, array)

    def is_caught(how, i, j):
        try:
            run(how, i, j, np.zeros((9, 9))[3:6])  # with room on both sides, in case it is not
        except IndexError as error:
            assert how == ARRAY or str(error).endswith("in touch"), error
            return True
        return False

    RIGHT = [
        (GET, 0, 0), (GET, 2, 8), (SET, 2, 8), (ROW, 2, 0), (SECTION, 0, 9), (SECTION, 9, 9), (LOAD, 5, 0),
        (POINTS, 1, 1), (ARRAY, 2, 8), (PREFETCH, 999, 0),
    ]
    WRONG = [
        (GET, 3, 0), (GET, 0, 9), (GET, -1, 0), (SET, 1, 9), (SET, 1, -1), (ROW, 3, 0), (SECTION, 0, 10),
        (SECTION, -1, 2), (SECTION, 3, 2), (LOAD, 6, 0), (LOAD, -1, 0), (POINTS, 2, 0), (POINTS, 0, 2), (ARRAY, 3, 0),
    ]
    print({is_caught(*case) for case in RIGHT}, {is_caught(*case) for case in WRONG}, len(run.stats.cache_hits))
"""


def test_wrong_indices_raise_only_when_checked_and_each_mode_keeps_its_cache(run_python, tmp_path):
    script = tmp_path / "accesses.py"  # written once, since numba's cache goes by the file's time
    script.write_text(textwrap.dedent(ACCESSES))
    printed = [
        run_python("import accesses", RANKTHREE_CHECK_SPANS=mode, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        for mode in "0101"
    ]
    assert printed == ["{False} {False} 0", "{False} {True} 0", "{False} {False} 1", "{False} {True} 1"]


def test_a_wrong_index_in_a_job_for_many_threads_is_an_index_error(run_python):
    source = """
        import numpy as np
        from rankthree._kernels.runtime.parallel import block_kernel
        from rankthree._kernels.runtime.span import span

        @block_kernel
        def mark(block, blocks, out):
            span(out)[block] = 1.0

        try:
            mark(8, np.zeros(8)[:7], work=10**9)
        except IndexError as error:
            print(error)
    """
    assert run_python(source, RANKTHREE_CHECK_SPANS="1").startswith("span index out of range in mark")


def test_a_types_key_that_stands_for_two_types_is_caught(run_python):
    source = """
        import numpy as np
        from rankthree._kernels.runtime.parallel import block_kernel

        @block_kernel
        def mark(block, blocks, out):
            out[block] = 1

        mark(1, np.zeros(1), work=0, types_key=())
        try:
            mark(1, np.zeros(1, np.float32), work=0, types_key=())
        except TypeError as error:
            print(error)
    """
    assert "mark stands for both array(float64, 1d, C) and array(float32, 1d, C)" in run_python(
        source, RANKTHREE_CHECK_SPANS="1"
    )
