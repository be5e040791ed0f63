"""Make the sample clip and scan in data/. Both are synthetic, and the same on every run of one seed."""

import argparse
from pathlib import Path

import cv2
import numpy as np

WIDTH, HEIGHT, FRAMES, RATE = 1920, 1080, 60, 30
POINTS = 100_000
SEED = 7


def _street(rng: np.random.Generator) -> np.ndarray:
    """A skyline at dusk above a road, in OpenCV's blue-green-red order."""
    sky = np.linspace((120, 60, 30), (110, 190, 255), 760)
    image = np.full((HEIGHT, WIDTH, 3), 62, np.uint8)
    image[:760] = sky[:, None]
    cv2.circle(image, (1480, 300), 95, (190, 240, 255), -1, cv2.LINE_AA)
    left = 0
    while left < WIDTH:
        width, top = int(rng.integers(130, 240)), int(rng.integers(300, 600))
        image[top:760, left : left + width] = rng.integers(45, 85) + np.array([20, 0, 0])
        for y in range(top + 24, 720, 56):
            for x in range(left + 18, left + width - 34, 42):
                image[y : y + 30, x : x + 22] = (130, 220, 250) if rng.random() < 0.45 else (50, 38, 34)
        left += width + int(rng.integers(8, 40))
    image[760:800] = 130
    for x in range(20, WIDTH, 200):
        image[930:944, x : x + 110] = 235
    return image


def _draw_car(image: np.ndarray, x: int, y: int, colour: tuple[int, int, int]) -> None:
    cabin = np.array([(x + 50, y), (x + 90, y - 52), (x + 210, y - 52), (x + 255, y)])
    cv2.fillConvexPoly(image, cabin, (215, 200, 170), cv2.LINE_AA)
    cv2.rectangle(image, (x, y), (x + 300, y + 56), colour, -1)
    for wheel in (x + 65, x + 235):
        cv2.circle(image, (wheel, y + 58), 29, (18, 18, 18), -1, cv2.LINE_AA)
        cv2.circle(image, (wheel, y + 58), 12, (180, 180, 180), -1, cv2.LINE_AA)


def write_clip(path: Path) -> None:
    street = _street(np.random.default_rng(SEED))
    cars = [(1500, 815, -14, (178, 114, 0)), (700, 815, -14, (115, 158, 0)), (150, 970, 20, (0, 94, 213))]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), RATE, (WIDTH, HEIGHT))
    if not writer.isOpened():
        raise OSError(f"OpenCV cannot write {path}")
    for index in range(FRAMES):
        image = street.copy()
        for start, lane, speed, colour in cars:
            _draw_car(image, start + speed * index, lane, colour)
        writer.write(image)
    writer.release()


def _box(
    rng: np.random.Generator, count: int, centre: tuple[float, ...], size: tuple[float, ...]
) -> np.ndarray:
    """Points on the faces of a box."""
    points = rng.uniform(-0.5, 0.5, (count, 3))
    points[np.arange(count), rng.integers(0, 3, count)] = rng.choice([-0.5, 0.5], count)
    return points * size + centre


def make_scan() -> np.ndarray:
    """A street as a laser scanner at the origin would map it: metres, x along the road, z up."""
    rng = np.random.default_rng(SEED)
    angle, radius = rng.uniform(0, 2 * np.pi, 60_000), rng.choice(np.geomspace(2, 24, 18), 60_000)
    rings = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), np.zeros(60_000)])
    parts = []
    for side in (-1, 1):
        for x in (-19, -6.5, 6.5, 19):
            height = rng.uniform(5, 11)
            parts.append(_box(rng, 6000, (x, side * 13, height / 2), (10, 5, height)))
            crown = rng.normal(size=(1500, 3))
            parts.append(1.4 * crown / np.linalg.norm(crown, axis=1, keepdims=True) + (x + 3, side * 8, 4))
            parts.append(_box(rng, 200, (x + 3, side * 8, 1.4), (0.3, 0.3, 2.8)))
    parts += [_box(rng, 2500, (x, y, 0.8), (4.2, 1.8, 1.4)) for x, y in ((9, -3), (-12, 3), (17, 3))]
    points = np.concatenate([*parts, rings[np.abs(rings[:, 1]) < 10]])[:POINTS]
    return (rng.permutation(points) + rng.normal(0, 0.02, (POINTS, 3))).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "data")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    write_clip(folder / "street.mp4")
    np.save(folder / "street_scan.npy", make_scan())


if __name__ == "__main__":
    main()
