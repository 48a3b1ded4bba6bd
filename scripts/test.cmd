@echo off
rem Sets up the development tools if needed, and runs the tests. Arguments go to pytest.
setlocal
cd /d "%~dp0.."
call scripts\setup.cmd dev
if errorlevel 1 exit /b 1
.venv\Scripts\python.exe -X utf8 -m pytest -q %*
