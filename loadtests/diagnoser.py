"""Diagnosis: locust -f loadtests/diagnoser.py --host URL [Photos | PhonePhotos]"""

from locust import task

from loadtests.users import AppUser, workload


class Photos(AppUser):
    calls = workload.photo_calls()

    @task
    def diagnose(self) -> None:
        self.send("photo", self.calls)


class PhonePhotos(AppUser):
    calls = workload.photo_calls(phone=True)

    @task
    def diagnose(self) -> None:
        self.send("12-megapixel photo", self.calls)
