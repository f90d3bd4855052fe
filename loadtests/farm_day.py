"""A mixed day: scouts send photos and a drone app sends tiles. The runner keeps a field job going too."""

from locust import between, task

from loadtests.users import AppUser, workload


class Scout(AppUser):
    wait_time = between(1, 3)
    photos, phone_photos = workload.photo_calls(), workload.photo_calls(phone=True)

    @task(2)
    def diagnose(self) -> None:
        self.send("photo", self.photos)

    @task
    def diagnose_from_phone(self) -> None:
        self.send("12-megapixel photo", self.phone_photos)


class DroneApp(AppUser):
    wait_time = between(0.1, 0.5)
    tiles, with_maps = workload.tile_calls(), workload.tile_calls(density=True)

    @task(3)
    def count(self) -> None:
        self.send("one tile", self.tiles)

    @task
    def count_with_map(self) -> None:
        self.send("one tile with its map", self.with_maps)
