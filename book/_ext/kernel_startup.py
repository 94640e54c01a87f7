"""Runs as each page's kernel starts: a cell's failed ``assert`` is written down, and it goes on.

strict.py decides whether that fails the build. An ``assert`` inside a library raises as usual.
"""


def note_failed_assertions() -> None:
    """Rewrite each cell before it runs. The imports are in here so that no page inherits them."""
    import ast
    import builtins
    import sys

    from IPython import get_ipython

    stderr = sys.stderr  # the notebook's own, whatever a cell redirects

    def note(test: str, *message: object) -> None:
        print("Failed assertion:", test, *message, file=stderr, flush=True)

    class Rewrite(ast.NodeTransformer):
        def visit_Assert(self, node: ast.Assert) -> ast.If:
            details = [ast.Constant(ast.unparse(node.test)), *filter(None, [node.msg])]
            call = ast.Call(ast.Name("_note_failed_assertion", ast.Load()), details, [])
            check = ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Expr(call)], [])
            return ast.copy_location(check, node)

    builtins._note_failed_assertion = note
    get_ipython().ast_transformers.append(Rewrite())


note_failed_assertions()
del note_failed_assertions
