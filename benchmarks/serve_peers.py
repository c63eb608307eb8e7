"""What `latelearn serve` is compared with: `python -m benchmarks.serve_peers NAME PORT [FILE]`."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any


def constant(port: int) -> None:
    """Our own server, which reads the request and then looks at no row, model or topic."""
    from latelearn.serving.app import Service
    from latelearn.serving.metrics import ServeMetrics
    from latelearn.serving.run import listen, run_loop
    from latelearn.serving.settings import Listening

    class Constant(Service):
        async def answer(self, *_: Any) -> bytes:
            return b'{"id":"1","prediction":1,"probabilities":{"0":0.2,"1":0.8},"model":"none"}'

    async def main() -> None:
        async with listen(Constant(None, None, ServeMetrics("none"), None), Listening(port=port)):
            await asyncio.Event().wait()

    run_loop(main())


def river(port: int, examples: Path) -> None:
    """The usual recipe at its quickest: on the event loop, with no log. It records nothing."""
    import uvicorn
    from fastapi import FastAPI
    from pydantic import BaseModel
    from river.forest import ARFClassifier

    model, app = ARFClassifier(seed=0), FastAPI()
    for features, label in json.loads(examples.read_text()):
        model.learn_one(features, label)

    class Row(BaseModel):
        id: str
        features: dict[str, float]

    class Answer(BaseModel):
        id: str
        prediction: str
        probabilities: dict[str, float]

    @app.post("/predict")
    async def predict(row: Row) -> Answer:
        chances = {str(k): p for k, p in model.predict_proba_one(row.features).items()}
        return Answer(id=row.id, prediction=max(chances, key=chances.get), probabilities=chances)

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", timeout_keep_alive=600)


if __name__ == "__main__":
    name, port, *files = sys.argv[1:]
    {"constant": constant, "river": river}[name](int(port), *map(Path, files))
